apiVersion: v1
kind: ServiceAccount
metadata:
  name: tickwell-worker
  namespace: tickwell
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickwell-worker
  namespace: tickwell
spec:
  replicas: 2  # Remove this line when you apply autoscaling.yaml.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: tickwell-worker
      # TICKWELL_DRAIN_S, and 20 s to hand back the runs that are left.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: tickwell
          args: [worker]
          startupProbe:
            exec: {command: [tickwell, alive]}
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 40
          livenessProbe:
            exec: {command: [tickwell, alive]}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickwell-worker
  namespace: tickwell
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: worker}
