// kernlet._core. It is private: python/kernlet gives the public names, defaults and documentation.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "backends/cuda/host/trials.h"
#include "bindings/arrays.h"
#include "bindings/numpy.h"
#include "core/cpuid_mask.h"
#include "core/os.h"
#include "kernels/ceiling/ceilings.h"
#include "kernels/registry/registry.h"
#include "kernlet/cpu.h"
#include "kernlet/device.h"
#include "kernlet/version.h"
#include "revision.h"

namespace kernlet::python {
namespace {

void bind_error(nb::module_& module) {
  PyObject* type =
      PyErr_NewExceptionWithDoc("kernlet.Error", "A bad argument or a bad file.", PyExc_ValueError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          // A message may hold a path, which need not be UTF-8.
          PyErr_SetObject(static_cast<PyObject*>(error_type),
                          nb::steal(PyUnicode_DecodeFSDefault(error.what())).ptr());
        }
      },
      type);
}

// A DLPack tensor's memory as a NumPy array of uint16 if it is bf16, else None.
template <class... Access>
nb::object bf16_bits(const nb::ndarray<nb::device::cpu, Access...>& tensor) {
  using Tensor = std::decay_t<decltype(tensor)>;
  if (tensor.dtype() != nb::dlpack::dtype{static_cast<uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1})
    return nb::none();
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  return nb::cast(nb::ndarray<nb::numpy, Access...>(tensor.data(), tensor.ndim(), shape.data(), owner,
                                                    tensor.stride_ptr(), nb::dtype<uint16_t>()));
}

void bind_machine(nb::module_& module) {
  module.attr("version") = KERNLET_VERSION;
  module.attr("revision") = KERNLET_REVISION;
  module.attr("compiler") = KERNLET_COMPILER;
  nb::enum_<Device>(module, "Device").value("cpu", Device::cpu).value("cuda", Device::cuda);
  module.def("isa", isa);
  module.def("isa_variant", isa_variant);
  module.def("available_isas", available_isas);
  module.def("set_max_isa", set_max_isa);
  module.def("last_path", last_path);
  module.def("hide_cpu_features_above", [](std::string_view ceiling) {
    return hide_cpu_features_above(parse_ceiling(ceiling, "bench"));
  });
  module.def(
      "measure_copy", [](int64_t bytes) { return measure_copy(bytes, default_executor()); }, ReleaseGil());
  module.def("last_level_cache_bytes", os::last_level_cache_bytes);
  module.def("threads", threads);
  module.def("set_threads", set_threads, ReleaseGil());
  module.def(
      "measure_ceilings",
      [](int64_t read_bytes) {
        const Ceilings ceilings = measure_ceilings(read_bytes, default_executor());
        return std::tuple(ceilings.f32_flops, ceilings.int8_ops, ceilings.read_bytes_per_second);
      },
      ReleaseGil());
}

void bind_registry(nb::module_& module, const KernelList& (*listed)()) {
  module.def("kernels", [=] {
    std::vector<std::tuple<std::string, double>> kernels;
    for (const KernelEntry& kernel : listed()) kernels.emplace_back(kernel.name, kernel.tolerance);
    return kernels;
  });
  module.def(
      "check_kernel",
      [=](size_t index, int trials) {
        const KernelCheck check = check_kernel(listed().at(index), trials, default_executor());
        return std::tuple(check.path, check.worst_error);
      },
      ReleaseGil());
}

}  // namespace
}  // namespace kernlet::python

NB_MODULE(_core, module) {
  using namespace kernlet::python;
  // A daemon thread or a traceback may hold a model until the interpreter exits, which is no leak.
  nb::set_leak_warnings(false);
  bind_error(module);
  module.def("bf16_bits", bf16_bits<>).def("bf16_bits", bf16_bits<nb::ro>).def("bf16_bits", [](nb::handle) {
    return nb::none();
  });
  bind_machine(module);
  bind_registry(module, kernlet::registered_kernels);
  bind_numpy(module);
  bind_decoder_kernels(module);
  bind_matmul(module);
  bind_elementwise(module);
  bind_rows(module);
  bind_layers(module);
  bind_models(module);
  bind_policies(module);
  nb::module_ cuda = module.def_submodule("cuda");
  bind_registry(cuda, kernlet::cuda::registered_kernels);
  bind_cuda(cuda);
}
