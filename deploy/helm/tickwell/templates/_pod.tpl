{{/*
The template of every Pod. Takes root, component, role and args, and optionally `env`, `pod` and
`container`: further variables, and further fields of the Pod and of its container.
*/}}
{{- define "tickwell.pod" -}}
{{- $role := .role -}}
{{- $image := .root.Values.image -}}
metadata:
  labels: {{- merge (include "tickwell.selector" . | fromYaml) ($role.labels | default dict) | toYaml | nindent 4 }}
  {{- with $role.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not $role.serviceAccountName }}
  automountServiceAccountToken: false
  {{- end }}
  # Else a Service named tickwell would fill the environment with TICKWELL_* variables.
  enableServiceLinks: false
  {{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" "affinity" "tolerations" "securityContext" }}
  {{- with get $role $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with $image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with .pod }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  volumes: {{- prepend ($role.volumes | default list) (dict "name" "tmp" "emptyDir" dict) | toYaml | nindent 4 }}
  containers:
    - name: {{ first .args }}
      image: {{ include "tickwell.image" .root | quote }}
      imagePullPolicy: {{ $image.pullPolicy }}
      args: {{ toJson .args }}
      {{- with $role.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with concat (include "tickwell.settings" $role.settings | fromJsonArray) (.env | default list) ($role.env | default list) }}
      env: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .container }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
      {{- with $role.resources }}
      resources: {{- toYaml . | nindent 8 }}
      {{- end }}
      volumeMounts: {{- prepend ($role.volumeMounts | default list) (dict "name" "tmp" "mountPath" "/tmp") | toYaml | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
{{- end -}}

{{/* A map of settings as a container's env, in JSON. Being in the Pod, a change rolls it. */}}
{{- define "tickwell.settings" -}}
{{- $env := list -}}
{{- range $name, $value := . -}}
  {{- $secretName := regexMatch "(_DATABASE_URL|_HEARTBEAT_URL|_TOKEN|_SECRET|_SECRET_KEYS?|_SECRET_ACCESS_KEY|PASSWORD)$" $name -}}
  {{- if or $secretName (regexMatch "://[^/@]*:[^/@]*@" (toString $value)) -}}
    {{- fail (printf "%s is secret, and anyone who may list Pods can read `settings`. Put it in a Secret: see `secrets`, `envFrom` and `agent.token` in values.yaml" $name) -}}
  {{- end -}}
  {{- if not (kindIs "invalid" $value) -}}
    {{- if kindIs "slice" $value }}{{ $value = join "," $value }}{{ end -}}
    {{- /* toString would write a million as 1e+06, and Kubernetes expands $(NAME) and $$. */ -}}
    {{- $text := kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" -}}
    {{- $env = append $env (dict "name" $name "value" $text) -}}
  {{- end -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{/* For the roles that open no port. */}}
{{- define "tickwell.aliveProbes" -}}
startupProbe:
  exec: {command: [tickwell, alive]}
  periodSeconds: 3
  timeoutSeconds: 5
  failureThreshold: 40
livenessProbe:
  exec: {command: [tickwell, alive]}
  periodSeconds: 20
  timeoutSeconds: 10
{{- end -}}
