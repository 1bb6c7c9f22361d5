-- Names the tables of a data set for Spark. The variable `data` is its absolute path or its URL.
SET spark.sql.sources.partitionColumnTypeInference.enabled = false;
CREATE OR REPLACE TEMPORARY VIEW processes USING parquet OPTIONS (path '${data}/processes');
CREATE OR REPLACE TEMPORARY VIEW kernels USING parquet OPTIONS (path '${data}/kernels', mergeSchema true);
CREATE OR REPLACE TEMPORARY VIEW copies USING parquet OPTIONS (path '${data}/copies', mergeSchema true);
CREATE OR REPLACE TEMPORARY VIEW ranges USING parquet OPTIONS (path '${data}/ranges');
CREATE OR REPLACE TEMPORARY VIEW steps USING parquet OPTIONS (path '${data}/steps');
CREATE OR REPLACE TEMPORARY VIEW host_calls USING parquet OPTIONS (path '${data}/host_calls');
CREATE OR REPLACE TEMPORARY VIEW collectives USING parquet OPTIONS (path '${data}/collectives');
