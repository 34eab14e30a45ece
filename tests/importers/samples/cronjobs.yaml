# The shop's nightly work.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: invoices
  namespace: shop
spec:
  schedule: "30 2 * * 1-5"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 3
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: registry.example.com/shop/invoices:1.10
              command: ["/app/invoices"]
              args: ["--region", "$(REGION)", "--days", "7"]
              env:
                - name: REGION
                  value: "no"
                - name: DB_PASSWORD
                  valueFrom:
                    secretKeyRef:
                      name: shop-db
                      key: password
              resources:
                requests:
                  cpu: 100m
                limits:
                  cpu: 500m
                  memory: 1.5Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: backup
  namespace: ops
spec:
  schedule: "*/15 * * * *"
  suspend: false
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: backup-writer
          volumes:
            - name: data
              emptyDir: {}
          containers:
            - name: main
              image: busybox
            - name: proxy
              image: proxy:2
