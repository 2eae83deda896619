#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "bindings/arrays.h"
#include "formats/gguf.h"
#include "kernlet/language_model.h"
#include "kernlet/sampler.h"

namespace kernlet::python {
namespace {

// Lets Ctrl-C through, and reports to `callback` unless it is None. Taking the GIL can mean waiting
// for another thread, so it happens only this often, and never in a short call.
class Reporter {
 public:
  explicit Reporter(nb::handle callback) : callback_(callback) {}

  void operator()(double done) {
    if (Clock::now() < next_) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!callback_.is_none()) callback_(done);
    next_ = Clock::now() + kInterval;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  nb::handle callback_;
  Clock::time_point next_ = Clock::now() + kInterval;
};

nb::object to_python(const Json& value) {
  if (value.is_boolean()) return nb::bool_(value.get<bool>());
  if (value.is_number_unsigned()) return nb::int_(value.get<uint64_t>());
  if (value.is_number_integer()) return nb::int_(value.get<int64_t>());
  if (value.is_number_float()) return nb::float_(value.get<double>());
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  }
  if (value.is_null()) return nb::none();
  nb::list elements;
  for (const Json& element : value) elements.append(to_python(element));
  return elements;
}

void bind_session(nb::module_& module) {
  using Ids = Flat<const int32_t>;
  nb::class_<Session>(module, "Session")
      .def(
          "__init__",
          [](Session* self, const LanguageModel& model, std::optional<int64_t> context, std::string_view kv) {
            new (self) Session(model.session({context, parse_kv_type(kv)}));
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def_prop_ro("context", &Session::context)
      .def_prop_ro("position", &Session::position)
      .def("rewind", &Session::rewind)
      .def(
          "feed",
          [](Session& self, const Ids& ids, const Flat<float>& out, nb::handle progress) {
            self.feed(span(ids), span(out), Reporter(progress));
          },
          nb::arg(), nb::arg(), nb::arg().none(), ReleaseGil())
      .def(
          "hidden",
          [](Session& self, const Ids& ids, const Flat<float>& out) {
            self.hidden(span(ids), span(out), Reporter(Py_None));
          },
          ReleaseGil())
      .def(
          "hidden_from_embeddings",
          [](Session& self, const Input& embeddings, const Flat<float>& out) {
            self.hidden(view(embeddings), span(out), Reporter(Py_None));
          },
          ReleaseGil());
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<ModelInfo>(module, "ModelInfo")
      .def_ro("family", &ModelInfo::family)
      .def_ro("vocab_size", &ModelInfo::vocab_size)
      .def_ro("hidden_size", &ModelInfo::hidden_size)
      .def_ro("layers", &ModelInfo::layers)
      .def_ro("trained_context", &ModelInfo::trained_context)
      .def_ro("weight_bytes", &ModelInfo::weight_bytes);

  nb::class_<LanguageModel>(module, "LanguageModel")
      .def_static(
          "load",
          [](const std::filesystem::path& source, const std::optional<std::string>& weights,
             Precision precision, Device device, nb::handle progress) {
            return LanguageModel(source, {weights ? std::optional(parse_format(*weights)) : std::nullopt,
                                          precision, Reporter(progress), device});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(), ReleaseGil())
      .def(
          "step",
          [](const LanguageModel& model, const std::vector<Session*>& sessions,
             const Flat<const int32_t>& ids,
             const Flat<float>& out) { model.step(sessions, span(ids), span(out)); },
          ReleaseGil())
      .def_prop_ro("info", &LanguageModel::info);
  bind_session(module);

  nb::class_<Sampler>(module, "Sampler")
      .def(
          "__init__",
          [](Sampler* self, int64_t vocab_size, float temperature, std::optional<int64_t> top_k,
             std::optional<float> top_p, uint64_t seed) {
            new (self) Sampler(vocab_size, {temperature, top_k, top_p, seed});
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("sample",
           [](Sampler& sampler, const Flat<const float>& logits) { return sampler.sample(span(logits)); });

  module.def("read_gguf_tokenizer", [](const std::filesystem::path& path) {
    const Json metadata = read_gguf_tokenizer(path);
    nb::dict keys;
    for (const auto& entry : metadata.items()) keys[to_python(entry.key())] = to_python(entry.value());
    return keys;
  });
}

}  // namespace kernlet::python
