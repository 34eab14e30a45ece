apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickwell-scheduler
  namespace: tickwell
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: scheduler}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: scheduler}
      containers:
        - name: scheduler
          image: tickwell
          args: [scheduler]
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
  name: tickwell-scheduler
  namespace: tickwell
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: scheduler}
