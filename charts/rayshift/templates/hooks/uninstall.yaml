{{- include "rayshift.load" . }}
{{- $chart := .rayshift }}
{{- /* Only with Redis: a hook pod that cannot start blocks an uninstall, and nothing else needs one. */}}
{{- if and (eq $chart.values.hooks.mode "helm") (include "rayshift.uninstall.hasKeys" $chart) }}
{{- $name := print $chart.prefix "-uninstall" }}
{{- $hook := dict
      "helm.sh/hook" "pre-delete"
      "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $pod := include "rayshift.hook.pod" (dict "chart" $chart "command" "uninstall" "job" "uninstall") | fromJson }}
{{- range $pod.spec.containers }}
  {{- if eq .name "hook" }}
    {{- $_ := set . "command" (list "python3" "-c" (include "rayshift.uninstall.forgiving" $chart)) }}
    {{- $_ = set . "env" (append .env (dict "name" "RAYSHIFT_KEYS" "value" (printf "*%s.%s-??????-*" $chart.namespace $chart.prefix))) }}
  {{- end }}
{{- end }}
{{- /* An install can fail before Helm has applied anything, so the pod starts with none of the release's objects. */}}
{{- range $pod.spec.volumes }}
  {{- if eq .name "code" }}{{ $_ := set .configMap "optional" true }}{{ end }}
{{- end }}
{{- if $chart.values.rbac.create }}
{{- $_ := set $pod.spec "serviceAccountName" $name }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rayshift.metadata" (list $chart $name dict (merge (dict "helm.sh/hook-weight" "-1") $hook)) | nindent 2 }}
---
{{- /* No hook: if Kubernetes refuses it, that must fail an install and not an uninstall. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "rayshift.metadata" (list $chart $name) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $chart.fullname }}-hooks}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ toJson $chart.namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "rayshift.metadata" (list $chart $name (dict "rayshift/job" "uninstall")
        (merge (dict "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed") $hook)) | nindent 2 }}
spec:
  activeDeadlineSeconds: 200
  backoffLimit: 4
  ttlSecondsAfterFinished: 600
  {{- /* So that it can complete itself when an injected sidecar keeps its pod running. */}}
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    {{- include "rayshift.yaml" $pod | nindent 4 }}
{{- end }}

{{/*
"true" if a generation may have keys in Redis. One that runs now still does after an upgrade that turns Redis off, above
all if that fails. Its Secret tells, which whoever creates the hooks' Role may read.
*/}}
{{- define "rayshift.uninstall.hasKeys" -}}
  {{- if .values.gcsFaultTolerance.enabled }}true
  {{- else if .values.rbac.create }}
    {{- range $name, $_ := .running.generations }}
      {{- if include "rayshift.lookup" (list $ "Secret" $name) | fromJson | dig "data" "storage_namespace" "" }}true{{ end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Exits 0 even if the code is missing, is an earlier revision's, finds no package index, crashes or hangs. */}}
{{- define "rayshift.uninstall.forgiving" -}}
import os, subprocess, sys
try:
    subprocess.run([sys.executable, "/rayshift/code/hooks.pyz", *sys.argv[1:]], check=True, timeout=150)
except subprocess.SubprocessError as error:
    keys = os.environ["RAYSHIFT_KEYS"]
    print(f"warning: {error}\nThe uninstall goes on, and may leave keys in Redis. To delete them afterwards:")
    print(f"redis-cli --scan --pattern '{keys}' | xargs -r redis-cli unlink")
{{- end }}
