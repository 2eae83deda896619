#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "kernlet/diffusion_policy.h"
#include "kernlet/flow_head.h"

namespace kernlet::python {
namespace {

using Given = Flat<const float>;

void bind_flow(nb::module_& module) {
  nb::enum_<Solver>(module, "Solver")
      .value("euler", Solver::euler)
      .value("heun", Solver::heun)
      .value("rk4", Solver::rk4);
  nb::class_<FlowHead>(module, "FlowHead")
      .def_static(
          "load",
          [](const std::filesystem::path& source, std::optional<DType> weights, Device device) {
            return FlowHead(source, {weights, device});
          },
          nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil())
      .def_prop_ro("action_size", [](const FlowHead& head) { return head.info().action_size; })
      .def_prop_ro("condition_size", [](const FlowHead& head) { return head.info().condition_size; })
      .def_prop_ro("weight_bytes", [](const FlowHead& head) { return head.info().weight_bytes; });

  nb::class_<FlowSampler>(module, "FlowSampler")
      .def("__init__",
           [](FlowSampler* self, const FlowHead& head) { new (self) FlowSampler(head.sampler()); })
      .def_prop_ro("steps_left", &FlowSampler::steps_left)
      .def(
          "start",
          [](FlowSampler& self, const Given& condition, const Given& noise, int64_t steps, Solver solver) {
            self.start(span(condition), span(noise), {steps, solver});
          },
          ReleaseGil())
      .def(
          "advance",
          [](FlowSampler& self, int64_t max_steps, const Flat<float>& out) {
            const bool is_done = self.advance(max_steps);
            if (is_done) self.action(span(out));
            return is_done;
          },
          ReleaseGil())
      .def(
          "sample",
          [](FlowSampler& self, const Given& condition, const Given& noise, int64_t steps, Solver solver,
             const Flat<float>& out) {
            self.sample(span(condition), span(noise), span(out), {steps, solver});
          },
          ReleaseGil());
}

// DiffusionOptions, with the arrays that it points into.
struct Sampling {
  Given noise, step_noise;
  std::optional<int64_t> steps;
  std::optional<Scheduler> scheduler;

  DiffusionOptions options() const { return {span(noise), span(step_noise), steps, scheduler}; }
};

// The package has made it f32 or u8.
ConstView observed(const Input& array) {
  if (array.dtype() != nb::dtype<uint8_t>()) return view(array);
  return {array.data(), DType::u8, Dims(std::span(array.shape_ptr(), array.ndim())),
          Dims(std::span(array.stride_ptr(), array.ndim()))};
}

void bind_diffusion(nb::module_& module) {
  nb::enum_<Scheduler>(module, "Scheduler").value("ddpm", Scheduler::ddpm).value("ddim", Scheduler::ddim);
  nb::class_<Sampling>(module, "Sampling")
      .def(
          "__init__",
          [](Sampling* self, const Given& noise, const Given& step_noise, const std::optional<int64_t>& steps,
             const std::optional<Scheduler>& scheduler) {
            new (self) Sampling{noise, step_noise, steps, scheduler};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
  nb::class_<PolicyInput>(module, "PolicyInput")
      .def_ro("key", &PolicyInput::key)
      .def_ro("other_keys", &PolicyInput::other_keys)
      .def_prop_ro("shape", [](const PolicyInput& input) {
        std::vector<int64_t> sizes(input.shape.rank());
        for (int axis = 0; axis < input.shape.rank(); ++axis) sizes[axis] = input.shape[axis];
        return sizes;
      });
  nb::class_<DiffusionInfo>(module, "DiffusionInfo")
      .def_ro("inputs", &DiffusionInfo::inputs)
      .def_ro("action_size", &DiffusionInfo::action_size)
      .def_ro("condition_size", &DiffusionInfo::condition_size)
      .def_ro("horizon", &DiffusionInfo::horizon)
      .def_ro("observation_steps", &DiffusionInfo::observation_steps)
      .def_ro("action_steps", &DiffusionInfo::action_steps)
      .def_ro("weight_bytes", &DiffusionInfo::weight_bytes);

  nb::class_<DiffusionPolicy>(module, "DiffusionPolicy")
      .def_static(
          "load",
          [](const std::filesystem::path& source, std::optional<DType> weights, Device device) {
            return DiffusionPolicy(source, {weights, device});
          },
          nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil())
      .def_prop_ro("info", &DiffusionPolicy::info)
      .def_prop_ro("queued_actions", &DiffusionPolicy::queued_actions)
      .def("reset", &DiffusionPolicy::reset, nb::arg().none())
      .def(
          "denoise",
          [](DiffusionPolicy& self, const Given& x, int64_t timestep, const Given& condition,
             const Flat<float>& out) { self.denoise(span(x), timestep, span(condition), span(out)); },
          ReleaseGil())
      .def(
          "sample",
          [](DiffusionPolicy& self, const Given& condition, const Sampling& sampling,
             std::optional<uint64_t> seed,
             const Flat<float>& out) { self.sample(span(condition), span(out), sampling.options(), seed); },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), ReleaseGil())
      .def(
          "act",
          [](DiffusionPolicy& self, const std::vector<std::string>& keys, const std::vector<Input>& values,
             const Sampling& sampling, const Flat<float>& out) {
            std::vector<Observed> observation;
            for (size_t index = 0; index < keys.size(); ++index)
              observation.push_back({keys[index], observed(values.at(index))});
            self.act(observation, span(out), sampling.options());
          },
          ReleaseGil());
}

}  // namespace

void bind_policies(nb::module_& module) {
  bind_flow(module);
  bind_diffusion(module);
}

}  // namespace kernlet::python
