{{- include "rayshift.load" . }}
{{- $chart := .rayshift }}
{{- if $chart.values.watch.enabled }}
{{- $kinds := list }}
{{- range include "rayshift.watch.kinds" $chart | fromYamlArray }}{{ $kinds = append $kinds .kind }}{{ end }}

{{- /* It puts back only the Services and routes that this revision has. A revision with others gets a new pod. */}}
{{- $objects := list }}
{{- range list "services/services" "services/heads" "routes/istio-serve" "routes/istio-head" "routes/httproute" "routes/ingress" }}
  {{- range include (printf "%s/%s.yaml" $.Template.BasePath .) $ | splitList "\n---" }}
    {{- with fromYaml . }}{{ $objects = append $objects (list .kind .metadata.name) }}{{ end }}
  {{- end }}
{{- end }}

{{- /* Unlike a hook, it may be evicted, and it must not restart at every revision. */}}
{{- $evictable := merge (dict "values" (merge (dict "evictionProtection" (dict "enabled" false)) (omit $chart.values "evictionProtection"))) (omit $chart "values") }}
{{- $pod := include "rayshift.hook.pod" (dict "chart" $evictable "command" "watch" "job" "watch") | fromJson }}
{{- $container := first $pod.spec.containers }}
{{- $_ := set $pod.spec "restartPolicy" "Always" }}
{{- $_ = set $container "env" (append $container.env (dict "name" "RAYSHIFT_WATCH" "value" (dict "kinds" $kinds "objects" $objects | toJson))) }}
{{- $_ = set $container "ports" (list (dict "name" "metrics" "containerPort" 8080)) }}
{{- $_ = set $container "readinessProbe" (dict "httpGet" (dict "path" "/metrics" "port" "metrics") "periodSeconds" 5) }}
{{- $code := include "rayshift.code" (list . "hooks.pyz") | sha256sum | trunc 16 }}
{{- include "rayshift.merge" (list $pod.metadata (dict "annotations" (dict "rayshift/code" $code))) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rayshift.metadata" (list $chart (print $chart.fullname "-watch") (dict "rayshift/job" "watch")) | nindent 2 }}
spec:
  replicas: 1
  {{- /* The old pod must stop at once, as it would put back what this revision has dropped. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ dict "rayshift/cluster" $chart.fullname "rayshift/job" "watch" | toJson }}
  template:
    {{- include "rayshift.yaml" $pod | nindent 4 }}
{{- end }}
