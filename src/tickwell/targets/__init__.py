"""Running one attempt of a job. Each kind of target has a `Runner`, as runner.py describes.

    http.py        callbacks, with callback.py, transfer.py and address_guard.py
    command.py     commands, with process_group.py
    container.py   containers, on a `Runtime` (runtime.py): docker/ or kubernetes/
    process.py     what commands and containers share: timeouts, stopping, output.py
    secrets.py     filling secrets in, and masking them

A new kind needs no migration. It takes:

1. its fields in model/target.py, and its name in model/run.py and model/problems.py;
2. a `Runner` here. If it starts something that prints and exits, extend `ProcessRunner`;
3. that runner in worker/runners.py, and its slots in worker/main.py.

Another way to run containers is only a `Runtime`, chosen in worker/runners.py.
"""
