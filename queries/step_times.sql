-- The repeating step on each GPU of each rank. Percentiles are steps that happened, not blends.
WITH ordered AS (
    SELECT run, host, pid, rank, gpu, duration_ns,
           row_number() OVER (PARTITION BY run, host, pid, gpu ORDER BY duration_ns) AS place,
           count(*) OVER (PARTITION BY run, host, pid, gpu) AS step_count
    FROM steps
)
SELECT run, rank, host, CAST(pid AS BIGINT) AS pid, gpu, step_count,
       CAST(sum(duration_ns) AS BIGINT) AS total_ns,
       min(CASE WHEN place * 100 >= step_count * 50 THEN duration_ns END) AS p50_ns,
       min(CASE WHEN place * 100 >= step_count * 99 THEN duration_ns END) AS p99_ns,
       max(duration_ns) AS max_ns
FROM ordered
GROUP BY run, rank, host, pid, gpu, step_count
ORDER BY run, rank, host, pid, gpu;
