-- Version 3 of the schema that rocmProfileData's tools read. Times are nanoseconds.
CREATE TABLE rocpd_metadata (id INTEGER PRIMARY KEY, tag TEXT NOT NULL, value TEXT NOT NULL);
CREATE TABLE rocpd_string (id INTEGER PRIMARY KEY, string TEXT NOT NULL);
CREATE TABLE rocpd_ustring (id INTEGER PRIMARY KEY, string TEXT NOT NULL);
CREATE TABLE rocpd_op (
    id INTEGER PRIMARY KEY, gpuId INTEGER NOT NULL, queueId INTEGER NOT NULL,
    sequenceId INTEGER NOT NULL, start INTEGER NOT NULL, "end" INTEGER NOT NULL,
    description_id INTEGER NOT NULL, opType_id INTEGER NOT NULL);
CREATE TABLE rocpd_api (
    id INTEGER PRIMARY KEY, pid INTEGER NOT NULL, tid INTEGER NOT NULL,
    start INTEGER NOT NULL, "end" INTEGER NOT NULL, apiName_id INTEGER NOT NULL,
    category_id INTEGER NOT NULL, domain_id INTEGER NOT NULL, args_id INTEGER NOT NULL);
CREATE TABLE rocpd_api_ops (id INTEGER PRIMARY KEY, api_id INTEGER NOT NULL, op_id INTEGER NOT NULL);
CREATE TABLE rocpd_kernelapi (
    api_ptr_id INTEGER PRIMARY KEY, stream TEXT NOT NULL,
    gridX INTEGER NOT NULL, gridY INTEGER NOT NULL, gridZ INTEGER NOT NULL,
    workgroupX INTEGER NOT NULL, workgroupY INTEGER NOT NULL, workgroupZ INTEGER NOT NULL,
    groupSegmentSize INTEGER NOT NULL, privateSegmentSize INTEGER NOT NULL,
    kernelName_id INTEGER NOT NULL);
CREATE TABLE rocpd_copyapi (
    api_ptr_id INTEGER PRIMARY KEY, stream TEXT NOT NULL DEFAULT '', size INTEGER NOT NULL,
    width INTEGER NOT NULL DEFAULT 0, height INTEGER NOT NULL DEFAULT 0, kind INTEGER NOT NULL,
    dst TEXT NOT NULL DEFAULT '', src TEXT NOT NULL DEFAULT '',
    dstDevice INTEGER NOT NULL, srcDevice INTEGER NOT NULL,
    sync BOOL NOT NULL DEFAULT 0, pinned BOOL NOT NULL DEFAULT 0);
CREATE TABLE rocpd_monitor (
    id INTEGER PRIMARY KEY, deviceType TEXT NOT NULL, deviceId INTEGER NOT NULL,
    monitorType TEXT NOT NULL, start INTEGER NOT NULL, "end" INTEGER NOT NULL, value TEXT NOT NULL);
CREATE TABLE rocpd_counter (
    id INTEGER PRIMARY KEY, value REAL NOT NULL, op_id INTEGER NOT NULL, name_id INTEGER NOT NULL);
CREATE TABLE rocpd_stackframe (
    id INTEGER PRIMARY KEY, api_ptr_id INTEGER NOT NULL, depth INTEGER NOT NULL,
    name_id INTEGER NOT NULL);

INSERT INTO rocpd_metadata (tag, value)
VALUES ('schema_version', '3'), ('gpu_stride', '1000'), ('pid_stride', '10000000');
INSERT INTO rocpd_ustring VALUES (1, '');

CREATE VIEW api AS
SELECT call.id, pid, tid, start, "end", domain.string AS domain, category.string AS category,
       name.string AS apiName, arguments.string AS args
FROM rocpd_api call
JOIN rocpd_string name ON name.id = call.apiName_id
JOIN rocpd_string category ON category.id = call.category_id
JOIN rocpd_string domain ON domain.id = call.domain_id
JOIN rocpd_ustring arguments ON arguments.id = call.args_id;

CREATE VIEW op AS
SELECT work.id, gpuId, queueId, sequenceId, start, "end",
       name.string AS description, type.string AS opType
FROM rocpd_op work
JOIN rocpd_string name ON name.id = work.description_id
JOIN rocpd_string type ON type.id = work.opType_id;

CREATE VIEW top AS
SELECT string AS Name, calls AS TotalCalls, total / 1000 AS TotalDuration_us,
       total / calls / 1000.0 AS Ave_us, 100.0 * total / sum(total) OVER () AS Percentage
FROM (SELECT CASE description_id WHEN 1 THEN opType_id ELSE description_id END AS name_id,
             count(*) AS calls, sum("end" - start) AS total
      FROM rocpd_op GROUP BY name_id)
JOIN rocpd_string ON rocpd_string.id = name_id
ORDER BY total DESC;

CREATE VIEW busy AS
SELECT gpuId, GpuTime, WallTime, 1.0 * GpuTime / WallTime AS Busy
FROM (SELECT gpuId, sum("end" - start) AS GpuTime,
             max(max("end")) OVER () - min(min(start)) OVER () AS WallTime
      FROM rocpd_op GROUP BY gpuId);

CREATE VIEW kernel AS
SELECT work.id, gpuId, queueId, sequenceId, start, "end", "end" - start AS duration, stream,
       gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ,
       groupSegmentSize, privateSegmentSize, name.string AS kernelName
FROM rocpd_op work
JOIN rocpd_api_ops link ON link.op_id = work.id
JOIN rocpd_kernelapi launch ON launch.api_ptr_id = link.api_id
JOIN rocpd_string name ON name.id = launch.kernelName_id;

CREATE VIEW copy AS
SELECT api.id, pid, tid, start, "end", apiName, stream, size, width, height, kind,
       dst, src, dstDevice, srcDevice, sync, pinned
FROM api JOIN rocpd_copyapi ON api_ptr_id = api.id;

CREATE VIEW copyop AS
SELECT work.id, gpuId, queueId, sequenceId, work.start, work."end",
       work."end" - work.start AS duration, stream, size, width, height, kind,
       dst, src, dstDevice, srcDevice, sync, pinned, apiName
FROM rocpd_op work
JOIN rocpd_api_ops link ON link.op_id = work.id
JOIN copy ON copy.id = link.api_id;

CREATE VIEW napi AS SELECT pid / 10000000 AS node, * FROM api;
CREATE VIEW nop AS SELECT gpuId / 1000 AS node, * FROM op;
