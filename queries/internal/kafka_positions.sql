-- How far a consumer group has stored each partition of a topic.
SELECT partition, max(offset) AS position
FROM _kafka_positions
WHERE topic_id = {topic_id:String} AND group_id = {group_id:String}
GROUP BY partition
