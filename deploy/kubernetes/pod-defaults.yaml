# What the Pods of every role have in common. kustomization.yaml adds it to each.
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
# Else the Service named tickwell would fill the environment with TICKWELL_* variables.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false
- op: add
  path: /spec/template/spec/volumes
  value: [{name: tmp, emptyDir: {}}]
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value: [{name: tmp, mountPath: /tmp}]
- op: add
  path: /spec/template/spec/containers/0/envFrom
  value: [{configMapRef: {name: tickwell}}, {secretRef: {name: tickwell}}]
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
