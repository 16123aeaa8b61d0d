"""The jobs: typed settings, reading tables, and publishing them safely."""
