"""The hls4ml back end: C++ projects for the tools of AMD."""
