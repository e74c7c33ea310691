-- name: clusters
SELECT DISTINCT attrs['cluster'] AS cluster FROM _attempts WHERE system = {system:String} AND cluster != '' LIMIT 1000;
