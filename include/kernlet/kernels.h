#pragma once

// Every kernel.

#include "kernlet/attention.h"
#include "kernlet/conv.h"
#include "kernlet/copy.h"
#include "kernlet/cpu.h"
#include "kernlet/elementwise.h"
#include "kernlet/error.h"
#include "kernlet/linear.h"
#include "kernlet/matmul.h"
#include "kernlet/norm.h"
#include "kernlet/quant.h"
#include "kernlet/recurrent.h"
#include "kernlet/reduce.h"
#include "kernlet/rope.h"
#include "kernlet/scan.h"
#include "kernlet/version.h"
