"""The DAG of test_airflow.py. Each task writes down when it really began."""

import os
import time
from datetime import timedelta

from airflow.sdk import dag, get_current_context, task


def note_start():
    instance = get_current_context()["ti"]
    with open(os.path.expandvars("$AIRFLOW_HOME/starts"), "a") as file:
        print(instance.task_id, instance.map_index, instance.try_number, time.time(), file=file)
    return instance.try_number


@dag(schedule=None, is_paused_upon_creation=False)
def story():
    @task(pool="one_slot")
    def shard(seconds):
        note_start()
        time.sleep(seconds)

    @task(retries=1, retry_delay=timedelta(seconds=3))
    def flaky():
        if note_start() == 1:
            raise RuntimeError("the first try fails")

    # Airflow fails a sensor that is queued again before its executor has reported the last poke.
    @task.sensor(mode="reschedule", poke_interval=20)
    def sensor():
        return get_current_context()["task_reschedule_count"] >= 1

    @task
    def gather():
        note_start()

    [shard.expand(seconds=[4, 4]), flaky(), sensor()] >> gather()


story()
