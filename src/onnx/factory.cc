// The two functions that ONNX Runtime looks for in the library.

#include "kernlet/version.h"
#include "onnx/provider.h"

namespace kernlet::onnx {
namespace {

OrtStatus* offer_cpu(OrtEpFactory* self, const OrtHardwareDevice* const* devices, size_t count,
                     OrtEpDevice** offered, size_t room, size_t* offered_count) noexcept {
  *offered_count = 0;
  for (size_t index = 0; index < count && room > 0; ++index) {
    if (ort->HardwareDevice_Type(devices[index]) != OrtHardwareDeviceType_CPU) continue;
    *offered_count = 1;
    return ort->GetEpApi()->CreateEpDevice(self, devices[index], nullptr, nullptr, offered);
  }
  return nullptr;
}

// Tensors are in the CPU's memory, so there is no allocator, transfer or stream of the plugin's own.
OrtEpFactory make_factory() {
  OrtEpFactory factory{};
  factory.ort_version_supported = kApiVersion;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return "Kernlet"; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return KERNLET_VERSION; };
  factory.GetSupportedDevices = offer_cpu;
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                        size_t, const OrtSessionOptions* options, const OrtLogger*,
                        OrtEp** provider) noexcept {
    return guarded([&] { *provider = std::make_unique<Provider>(options).release(); });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  factory.CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                               OrtAllocator** allocator) noexcept -> OrtStatus* {
    *allocator = nullptr;
    return nullptr;
  };
  factory.ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
  factory.CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace kernlet::onnx

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base,
                                                                       const OrtLogger*,
                                                                       OrtEpFactory** factories, size_t room,
                                                                       size_t* count) noexcept {
  using namespace kernlet::onnx;
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL,
                                         "KernletExecutionProvider needs ONNX Runtime 1.24 or later");
  ort = api;
  return guarded([&] {
    kernlet::require(room > 0, kProviderName, ": the runtime has no room for a factory");
    *factories = std::make_unique<OrtEpFactory>(make_factory()).release();
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete factory;
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
