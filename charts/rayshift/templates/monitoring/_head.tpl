{{/* The ports on which the head's autoscaler and dashboard have their metrics, as a JSON list of texts. */}}
{{- define "rayshift.head.metricsPorts" -}}
  {{- $ports := dict "AUTOSCALER_METRIC_PORT" "44217" "DASHBOARD_METRIC_PORT" "44227" }}
  {{- range (first (first .groups).pod.spec.containers).env }}
    {{- if and (hasKey $ports .name) .value }}{{ $_ := set $ports .name (toString .value) }}{{ end }}
  {{- end }}
  {{- values $ports | sortAlpha | toJson }}
{{- end }}
