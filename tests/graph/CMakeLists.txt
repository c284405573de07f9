# The back ends' tests use these graphs too.
add_library(assay_test_graphs STATIC random_graph.cpp)
target_include_directories(assay_test_graphs PUBLIC .)
target_link_libraries(assay_test_graphs PUBLIC assay_graph)

assay_test(graph
  SOURCES
    fusion_test.cpp
    ops_test.cpp
    plan_test.cpp
  LIBRARIES assay_reference assay_test_graphs)
