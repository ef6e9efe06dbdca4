import os

from celery import Celery

URL = os.environ["BENCH_REDIS_URL"]

app = Celery("bare", broker=URL, backend=URL)
app.conf.update(worker_send_task_events=True, worker_prefetch_multiplier=16)


@app.task(name="noop")
def noop(value=0):
    return value
