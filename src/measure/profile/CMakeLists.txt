assay_library(profile
  SOURCES
    breakdown.cpp
    fusion_hints.cpp
    layer_chart.cpp
    markup.cpp
    overhead.cpp
    profile.cpp
    profile_html.cpp
    profile_json.cpp
    profile_tables.cpp
    profile_text.cpp
    profile_trace.cpp
    profiler.cpp
    recorder.cpp
    roofline_chart.cpp
  PUBLIC assay_measure)
