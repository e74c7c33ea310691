<clickhouse>
    <!-- The engine is often open for under a second, so merged parts must go at once. Merges are synced to disk. -->
    <merge_tree>
        <old_parts_lifetime>0</old_parts_lifetime>
        <cleanup_delay_period>1</cleanup_delay_period>
        <max_cleanup_delay_period>1</max_cleanup_delay_period>
        <cleanup_delay_period_random_add>0</cleanup_delay_period_random_add>
        <merge_tree_clear_old_parts_interval_seconds>0</merge_tree_clear_old_parts_interval_seconds>
        <!-- A merge holds a block of each of its parts in memory: so small blocks, few parts, and a column at a time. -->
        <merge_max_block_size>1024</merge_max_block_size>
        <max_parts_to_merge_at_once>8</max_parts_to_merge_at_once>
        <vertical_merge_algorithm_min_rows_to_activate>1</vertical_merge_algorithm_min_rows_to_activate>
    </merge_tree>
</clickhouse>
