#pragma once

#include <atomic>

#include "core/require.h"

namespace kernlet::python {

// An object that is used with the GIL released, and so must refuse a second caller by itself.
template <class T>
class Exclusive {
 public:
  Exclusive(const char* name, T value) : name_(name), value_(std::move(value)) {}

  template <class Body>
  auto use(const Body& body) {
    require(!busy_.exchange(true), "the ", name_, " is in use by another call; give each thread its own");
    const Release release{busy_};
    return body(value_);
  }

 private:
  struct Release {
    std::atomic<bool>& busy;
    ~Release() { busy = false; }
  };

  const char* name_;
  T value_;
  std::atomic<bool> busy_ = false;
};

}  // namespace kernlet::python
