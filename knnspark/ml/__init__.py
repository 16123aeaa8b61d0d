"""The estimators and models, as `pyspark.ml` knows them."""
