#pragma once

// Every kernel.

#include "kernlet/attention.h"
#include "kernlet/cpu.h"
#include "kernlet/elementwise.h"
#include "kernlet/error.h"
#include "kernlet/linear.h"
#include "kernlet/matmul.h"
#include "kernlet/norm.h"
#include "kernlet/quant.h"
#include "kernlet/rope.h"
