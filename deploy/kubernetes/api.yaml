apiVersion: apps/v1
kind: Deployment
metadata:
  name: tickwell-api
  namespace: tickwell
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: api}
      containers:
        - name: api
          image: tickwell
          args: [api, --host, 0.0.0.0]
          ports: [{name: http, containerPort: 8420}]
          env:
            - name: TICKWELL_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: tickwell-admin, key: token}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive for a moment after a Pod is told to stop.
            preStop: {exec: {command: [sleep, "5"]}}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickwell-api
  namespace: tickwell
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: api}
---
apiVersion: v1
kind: Service
metadata:
  name: tickwell
  namespace: tickwell
spec:
  selector: {app.kubernetes.io/name: tickwell, app.kubernetes.io/component: api}
  ports: [{name: http, port: 8420, targetPort: http}]
