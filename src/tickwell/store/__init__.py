"""All of Tickwell's SQL, a file per table or duty.

Writers take row locks in one order: jobs, queue, runs, team_slots.
"""
