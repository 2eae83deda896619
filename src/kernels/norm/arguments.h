#pragma once

#include "kernlet/norm.h"

namespace kernlet {

// Gives the first normalized axis.
int check_norm(const char* operation, const ConstView& x, const ConstView& weight, const ConstView& bias,
               const NormOptions& options, const View& out);

struct NamedView {
  const char* name;
  const ConstView& view;
};

// For x [batch, channels, ...], with parameters that are [channels] or absent.
void check_channel_norm(const char* operation, const ConstView& x,
                        std::initializer_list<NamedView> parameters, double eps, const View& out);

}  // namespace kernlet
