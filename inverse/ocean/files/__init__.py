"""The files of ocean optics: SeaBASS, NOMAD, Argo and Level-2 scenes."""
