{{/* The checks of routes and weights. "rayshift.validate" runs them. */}}

{{- define "rayshift.validate.weights" -}}
  {{- $rollout := .values.rollout }}
  {{- $weight := include "rayshift.text" $rollout.weight | atoi }}
  {{- $splits := or .istio.serves .values.httpRoute.enabled }}
  {{- $router := .values.istio.enabled | ternary "Set istio.serve.hosts or httpRoute.enabled" "Set istio.enabled or httpRoute.enabled" }}
  {{- if eq $rollout.strategy "recreate" }}
    {{- if lt $weight 100 }}
      rollout.weight: {{ $weight }} needs two clusters at once, and rollout.strategy=recreate runs one. Use blueGreen, or set the weight to 100.
    {{- end }}
    {{- if $rollout.steps }}
      rollout.steps: they need two clusters at once, and rollout.strategy=recreate runs one. Use blueGreen, or remove the steps.
    {{- end }}
  {{- else if eq $rollout.strategy "rolling" }}
    {{- if or (lt $weight 100) $rollout.steps }}
      rollout.weight, rollout.steps: with rollout.strategy=rolling, traffic follows capacity. Use blueGreen, or remove them.
    {{- end }}
  {{- else if not $splits }}
    {{- if and (gt $weight 0) (lt $weight 100) }}
      rollout.weight: a Service cannot split off {{ $weight }}% of its traffic. {{ $router }}, or use 0 (preview only) or 100.
    {{- end }}
    {{- if $rollout.steps }}
      rollout.steps: a Service cannot split its traffic. {{ $router }}, or remove the steps.
    {{- end }}
  {{- end }}

  {{- with $rollout.previewHeader }}
    {{- if not (regexMatch `^ *[A-Za-z0-9][-_A-Za-z0-9]{0,127} *(: *[!-~][ -~]{0,255})?$` .) }}
      rollout.previewHeader: {{ toJson . }} is not a header. Write its name, such as x-preview, or "x-preview: value".
    {{- else if ne $rollout.strategy "blueGreen" }}
      rollout.previewHeader: it works in steps and holds, and rollout.strategy={{ $rollout.strategy }} has none. Use blueGreen, or remove it.
    {{- else if not $splits }}
      rollout.previewHeader: a Service cannot route by a header. {{ $router }}, or use the preview Service.
    {{- end }}
  {{- end }}

  {{- $previous := 0 }}
  {{- $mirrored := 0 }}
  {{- $pauses := 0.0 }}
  {{- range $index, $step := $rollout.steps }}
    {{- $own := include "rayshift.text" .weight | atoi }}
    {{- if eq (hasKey . "weight") (hasKey . "mirror") }}
      rollout.steps[{{ $index }}]: a step moves traffic or copies it. Give it either weight or mirror.
    {{- else if hasKey . "mirror" }}
      {{- $percent := include "rayshift.text" .mirror | atoi }}
      {{- if or (lt $percent 1) (gt $percent 100) }}
        rollout.steps[{{ $index }}].mirror: {{ $percent }} is not a percent to copy. Use 1 to 100.
      {{- else if or $previous (le $percent $mirrored) }}
        rollout.steps[{{ $index }}].mirror: it is out of order. List the steps that mirror first, with rising percents.
      {{- end }}
      {{- $mirrored = $percent }}
    {{- else if or (lt $own 1) (gt $own 99) }}
      rollout.steps[{{ $index }}].weight: {{ $own }} does not split traffic. Use 1 to 99; rollout.weight says where the rollout ends.
    {{- else if le $own $previous }}
      rollout.steps[{{ $index }}].weight: {{ $own }} is not above the step before it ({{ $previous }}). List the steps in rising order.
    {{- end }}
    {{- $previous = $own }}
    {{- if le $own $weight }}{{ $pauses = include "rayshift.seconds" .pause | float64 | addf $pauses }}{{ end }}
  {{- end }}
  {{- $timeout := include "rayshift.seconds" $rollout.timeout | float64 }}
  {{- if and $timeout (ge $pauses $timeout) }}
    rollout.steps: the pauses take {{ toJson $pauses }}s, and rollout.timeout allows {{ toJson $timeout }}s for them and the start together. Shorten them, or raise rollout.timeout and Helm's --timeout.
  {{- else if and $timeout (ne $rollout.strategy "recreate") }}
    {{- $overlap := include "rayshift.seconds" $rollout.overlap | float64 }}
    {{- if ge (addf $pauses $overlap) $timeout }}
      rollout.overlap: it takes {{ toJson $overlap }}s{{ if $pauses }} and the pauses {{ toJson $pauses }}s{{ end }}, and rollout.timeout allows {{ toJson $timeout }}s, which must cover the start too. Shorten it, or raise rollout.timeout and Helm's --timeout.
    {{- end }}
  {{- end }}

  {{- /* A hold comes before the bake. The cutover refuses a bake that does not fit beside an overlap of `auto`. */}}
  {{- $bake := include "rayshift.seconds" $rollout.bake | float64 }}
  {{- if and $timeout $bake (eq $weight 100) (lt $pauses $timeout) }}
    {{- $overlaps := eq $rollout.strategy "recreate" | ternary 0 2 | mulf (include "rayshift.seconds" $rollout.overlap | float64) }}
    {{- if ge (addf $pauses $overlaps $bake) $timeout }}
      rollout.bake: it takes {{ toJson $bake }}s{{ if $overlaps }}, the overlap before it and after it {{ toJson $overlaps }}s{{ end }}{{ if $pauses }}, the pauses {{ toJson $pauses }}s{{ end }}, and rollout.timeout allows {{ toJson $timeout }}s, which must cover the start too. Shorten it, or raise rollout.timeout and Helm's --timeout.
    {{- end }}
  {{- end }}

  {{- $ratio := include "rayshift.text" $rollout.maxLatencyRatio | default "0" }}
  {{- if or (not (regexMatch `^([0-9]+\.?[0-9]*|\.[0-9]+)$` $ratio)) (and (float64 $ratio) (le (float64 $ratio) 1.0)) }}
    rollout.maxLatencyRatio: {{ toJson $rollout.maxLatencyRatio }} is not a ratio above 1. To allow twice the old p95, write 2; to judge no latency, write 0.
  {{- end }}
  {{- $rate := include "rayshift.text" $rollout.maxErrorRate }}
  {{- if or (not (regexMatch `^([0-9]+\.?[0-9]*|\.[0-9]+)([eE]-?[0-9]+)?$` $rate)) (gt (float64 $rate) 1.0) }}
    rollout.maxErrorRate: {{ toJson $rollout.maxErrorRate }} is not a share from 0 to 1. For 5%, write 0.05.
  {{- end }}
{{- end }}

{{/* (list $key $host) */}}
{{- define "rayshift.validate.host" -}}
  {{- if not (regexMatch `^(\*\.)?([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\.)*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` (last .)) }}
    {{ first . }}: {{ last . | toJson }} is not a host name. Write it in lower case, with no scheme, port or path: ray.example.com or *.example.com.
  {{- end }}
{{- end }}

{{- define "rayshift.validate.istio" -}}
  {{- $istio := .values.istio }}
  {{- if $istio.enabled }}
    {{- include "rayshift.validate.istio.hosts" . }}
    {{- if not (or .istio.serves $istio.dashboard.hosts $istio.client.hosts) }}
      istio.gateways: there is no host to route. Set istio.serve.hosts, istio.dashboard.hosts or istio.client.hosts, or add "mesh" to the gateways.
    {{- end }}
    {{- range $istio.gateways }}
      {{- if not (regexMatch `^([a-z0-9][-a-z0-9]*/)?[a-z0-9][-.a-z0-9]*$` .) }}
        istio.gateways: {{ toJson . }} cannot name a Gateway. Write name, or namespace/name.
      {{- end }}
    {{- end }}
    {{- range $istio.podCIDRs }}
      {{- if not (regexMatch `^([0-9]{1,3}(\.[0-9]{1,3}){3}/([1-9]|[12][0-9]|3[0-2])|[0-9a-fA-F]*:[:0-9a-fA-F]+/[1-9][0-9]{0,2})$` .) }}
        istio.podCIDRs: {{ toJson . }} is not a range of pod addresses. Write one range to an entry, such as 10.244.0.0/16.
      {{- end }}
    {{- end }}
    {{- if not (or .values.auth.enabled $istio.allowUnauthenticated) }}
      {{- range $side, $what := dict "dashboard" "the dashboard" "client" "Ray Client" }}
        {{- if (get $istio $side).hosts }}
          istio.{{ $side }}.hosts: {{ $what }} runs any code that it is sent, and auth.enabled is false. Turn auth on, or set istio.allowUnauthenticated=true if the gateway checks who calls.
        {{- end }}
      {{- end }}
    {{- end }}
    {{- with $istio.serve.retries }}
      {{- if and (not (include "rayshift.text" .attempts | atoi)) (omit . "attempts" | values | compact) }}
        istio.serve.retries: Istio refuses other retry settings when attempts is 0 or unset. Set attempts above 0, or remove the others.
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "rayshift.validate.istio.hosts" -}}
  {{- $mesh := .istio.mesh }}
  {{- $taken := dict }}
  {{- if $mesh }}
    {{- range $role, $key := dict "serve" "istio.serve.hosts" "head" "the head Service's route" }}
      {{- range (get $.services $role).names }}{{ $_ := set $taken . $key }}{{ end }}
    {{- end }}
  {{- end }}
  {{- range $side := list "serve" "dashboard" "client" }}
    {{- $key := printf "istio.%s.hosts" $side }}
    {{- $hosts := (get $.values.istio $side).hosts }}
    {{- range $host := $hosts }}
      {{- if ne $host "*" }}
        {{- include "rayshift.validate.host" (list $key $host) }}
      {{- else if $mesh }}
        {{ $key }}: "*" would take all of the mesh's traffic. Name a host, or list only gateways in istio.gateways.
      {{- end }}
      {{- /* Istio reads a name with no dot as a Service of this namespace. */}}
      {{- $name := trimSuffix (printf ".%s.svc.cluster.local" $.namespace) $host }}
      {{- if ne (get $taken $name | default $key) $key }}
        {{ $key }}: {{ toJson $host }} is taken by {{ get $taken $name }}. Give Serve, the dashboard and Ray Client each a host of its own.
      {{- else }}
        {{- $_ := set $taken $name $key }}
      {{- end }}
      {{- range without $hosts $host }}
        {{- if and (hasPrefix "*" $host) (hasSuffix (trimPrefix "*" $host) .) }}
          {{ $key }}: {{ toJson $host }} already covers {{ toJson . }}, and Istio refuses the two together. Keep one.
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- define "rayshift.validate.routes" -}}
  {{- with .values.httpRoute }}
    {{- if .enabled }}
      {{- if not .parentRefs }}
        httpRoute.parentRefs: a route with no parent gets no traffic. Name a Gateway: [{name: my-gateway}].
      {{- end }}
      {{- range .hostnames }}{{ include "rayshift.validate.host" (list "httpRoute.hostnames" .) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- if .istio.ambient }}
    {{- range .groups }}
      {{- if eq .pod.spec.serviceAccountName "default" }}
        networkPolicy.ambient: {{ .key }} runs as the ServiceAccount "default", so every pod with that account would reach Ray's own ports. Give Ray an account of its own: serviceAccount.create=true.
      {{- end }}
    {{- end }}
  {{- end }}
  {{- with .values.ingress }}
    {{- if .enabled }}
      {{- if not .hosts }}
        ingress.hosts: there is nothing to route. Name a host, or write [{host: ""}] for every host.
      {{- end }}
      {{- range .hosts }}
        {{- with (kindIs "string" . | ternary (dict "host" .) .).host }}{{ include "rayshift.validate.host" (list "ingress.hosts" .) }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $key, $section := pick .values "httpRoute" "ingress" "podMonitor" }}
    {{- include "rayshift.validate.labels" (list (print $key ".labels") .labels) }}
  {{- end }}
{{- end }}
