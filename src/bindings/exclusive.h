#pragma once

#include <atomic>
#include <memory>

#include "core/require.h"

namespace kernlet::python {

// An object that is used with the GIL released, and so must refuse a second caller by itself.
template <class T>
class Exclusive {
 public:
  Exclusive(const char* name, T value) : name_(name), value_(std::move(value)) {}

  struct Release {
    void operator()(std::atomic<bool>* busy) const { *busy = false; }
  };
  struct Loan {
    T* value;
    std::unique_ptr<std::atomic<bool>, Release> held;
  };

  Loan borrow() {
    require(!busy_.exchange(true), "the ", name_, " is in use by another call; give each thread its own");
    return {&value_, {&busy_, {}}};
  }

  template <class Body>
  auto use(const Body& body) {
    const Loan loan = borrow();
    return body(*loan.value);
  }

 private:
  const char* name_;
  T value_;
  std::atomic<bool> busy_ = false;
};

}  // namespace kernlet::python
