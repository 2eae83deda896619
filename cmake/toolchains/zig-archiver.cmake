# The host's `ar` cannot index another system's objects.
foreach(language C CXX)
  set(CMAKE_${language}_CREATE_STATIC_LIBRARY "\"${zig}\" ar qcs <TARGET> <OBJECTS>")
endforeach()
