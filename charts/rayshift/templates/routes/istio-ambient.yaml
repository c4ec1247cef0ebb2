{{- include "rayshift.load" . }}
{{- $chart := .rayshift }}
{{- if $chart.istio.ambient }}
{{- $policy := $chart.values.networkPolicy }}
{{- /* Each group's account, and its public ports as the cutover will number them. */}}
{{- $pods := list }}
{{- $flags := dict "dashboard-port" "dashboard" "ray-client-server-port" "client" "metrics-export-port" "metrics" }}
{{- range $chart.groups }}
  {{- $numbers := dict }}
  {{- range $name, $options := dict "serve" $chart.serve.config.http_options "grpc" $chart.serve.config.grpc_options }}
    {{- if kindIs "map" $options }}{{ $_ := set $numbers $name $options.port }}{{ end }}
  {{- end }}
  {{- range $typed, $value := .rayStartParams }}
    {{- with get $flags (replace "_" "-" $typed | trimAll "-") }}{{ $_ := set $numbers . $value }}{{ end }}
  {{- end }}
  {{- $ports := list }}
  {{- range (first .pod.spec.containers).ports }}
    {{- $ports = append $ports (dict "name" .name "containerPort" (get $numbers (toString .name) | default .containerPort)) }}
  {{- end }}
  {{- $pods = append $pods (dict "serviceAccountName" .pod.spec.serviceAccountName "containers" (list (dict "ports" $ports))) }}
{{- end }}
{{- /* Helm applies this policy at once, so it must also fit the pods of the generations that run now. */}}
{{- range (lookup "apps/v1" "Deployment" $chart.namespace "").items }}
  {{- $labels := .metadata.labels | default dict }}
  {{- if and (eq (get $labels "rayshift/cluster") $chart.fullname) (hasKey $labels "rayshift/generation") }}
    {{- $pods = append $pods .spec.template.spec }}
  {{- end }}
{{- end }}

{{- /* A port with its own list of peers stays closed, since the tunnel's port cannot tell them from the others. */}}
{{- $public := list "serve" "grpc" }}
{{- range list "dashboard" "client" "metrics" }}
  {{- if not (get $policy (print . "From")) }}{{ $public = append $public . }}{{ end }}
{{- end }}
{{- $ports := list }}
{{- if and (has "metrics" $public) $chart.values.podMonitor.enabled }}
  {{- $public = append $public "agent" }}
  {{- $ports = include "rayshift.head.metricsPorts" $chart | fromJsonArray }}
{{- end }}
{{- $accounts := list $chart.hooksAccount (print $chart.fullname "-preflight") }}
{{- range $pods }}
  {{- $accounts = append $accounts (.serviceAccountName | default "default") }}
  {{- range .containers }}
    {{- range .ports }}
      {{- if has .name $public }}{{ $ports = append $ports (toString (int .containerPort)) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $trusted := $policy.ambient.trustedPrincipals | default list }}
{{- range $accounts }}{{ $trusted = append $trusted (printf "*/ns/%s/sa/%s" $chart.namespace .) }}{{ end }}
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  {{- include "rayshift.metadata" (list $chart $chart.fullname) | nindent 2 }}
spec:
  {{- /* This selects the hook pods too, of which only the watcher listens, on the usual port of metrics. */}}
  selector:
    matchLabels: {{ dict "rayshift/cluster" $chart.fullname | toJson }}
  {{- /* DENY, because an ALLOW would widen the user's own policies. A caller with no principal came by no tunnel. */}}
  action: DENY
  rules:
    - from:
        - source:
            principals: ["*"]
            notPrincipals: {{ $trusted | uniq | sortAlpha | toJson }}
      to:
        - operation:
            notPorts: {{ $ports | uniq | sortAlpha | toJson }}
{{- end }}
