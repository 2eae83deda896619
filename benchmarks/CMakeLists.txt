find_package(benchmark REQUIRED)

add_executable(kernlet_microbench microbench.cc)
target_link_libraries(kernlet_microbench PRIVATE kernlet_internal benchmark::benchmark)
