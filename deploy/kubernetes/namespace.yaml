apiVersion: v1
kind: Namespace
metadata:
  name: tickwell
  labels:
    pod-security.kubernetes.io/enforce: restricted
