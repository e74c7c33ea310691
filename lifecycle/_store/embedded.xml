<clickhouse>
    <!-- The engine is often open for under a second, so merged parts must go at once. Merges are synced to disk. -->
    <merge_tree>
        <old_parts_lifetime>0</old_parts_lifetime>
        <cleanup_delay_period>1</cleanup_delay_period>
        <max_cleanup_delay_period>1</max_cleanup_delay_period>
        <cleanup_delay_period_random_add>0</cleanup_delay_period_random_add>
        <merge_tree_clear_old_parts_interval_seconds>0</merge_tree_clear_old_parts_interval_seconds>
    </merge_tree>
</clickhouse>
