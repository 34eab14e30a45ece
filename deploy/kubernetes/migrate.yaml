# Until this has run, a new release's Pods refuse to start and the old ones carry on.
apiVersion: batch/v1
kind: Job
metadata:
  name: tickwell-migrate
  namespace: tickwell
spec:
  # A Job cannot be changed, so it must be gone before the next release is applied.
  ttlSecondsAfterFinished: 120
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      containers:
        - name: migrate
          image: tickwell
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
