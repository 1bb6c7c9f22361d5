-- The steps of the phase with the most, on each GPU of each rank. Percentiles are steps that happened, not blends.
-- A last step lacks the gap before a next one, so it is counted but its time is left out.
WITH ordered AS (
    SELECT run, host, pid, rank, gpu,
           CASE WHEN whole = 1 THEN duration_ns END AS ns,
           row_number() OVER (PARTITION BY run, host, pid, gpu, whole ORDER BY duration_ns) AS place,
           count(*) OVER (PARTITION BY run, host, pid, gpu, whole) AS places
    FROM steps
    WHERE reported = 1
)
SELECT run, rank, host, CAST(pid AS BIGINT) AS pid, gpu,
       count(*) AS step_count,
       CAST(sum(ns) AS BIGINT) AS total_ns,
       min(CASE WHEN place * 100 >= places * 50 THEN ns END) AS p50_ns,
       min(CASE WHEN place * 100 >= places * 99 THEN ns END) AS p99_ns,
       max(ns) AS max_ns
FROM ordered
GROUP BY run, rank, host, pid, gpu
ORDER BY run, rank, host, pid, gpu;
