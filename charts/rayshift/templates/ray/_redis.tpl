{{/* Takes gcsFaultTolerance, and gives the head's env, mounts and volumes. The cutover adds the storage namespace. */}}
{{- define "rayshift.ray.redis" -}}
{{- $tls := .tls | default dict }}
{{- $files := list
      (list $tls.caKey "ca.crt" "RAY_REDIS_CA_CERT")
      (list $tls.certKey "tls.crt" "RAY_REDIS_CLIENT_CERT")
      (list $tls.keyKey "tls.key" "RAY_REDIS_CLIENT_KEY") }}
{{- $items := list }}
env:
  - {name: RAYSHIFT_REDIS_ADDRESS, value: {{ include "rayshift.json" (toString .redisAddress) }}}
  {{- with .username }}
  - {name: RAYSHIFT_REDIS_USERNAME, value: {{ include "rayshift.json" . }}}
  {{- end }}
  {{- if and .existingSecret .passwordKey }}
  - name: RAYSHIFT_REDIS_PASSWORD
    valueFrom: {secretKeyRef: {name: {{ include "rayshift.json" .existingSecret }}, key: {{ include "rayshift.json" .passwordKey }}}}
  {{- end }}
  {{- range $files }}
    {{- if first . }}
      {{- $items = append $items (dict "key" (first .) "path" (index . 1)) }}
  - {name: {{ last . }}, value: /rayshift/redis/{{ index . 1 }}}
    {{- end }}
  {{- end }}
{{- if $items }}
volumeMounts:
  - {name: rayshift-redis, mountPath: /rayshift/redis, readOnly: true}
volumes:
  - name: rayshift-redis
    secret: {secretName: {{ include "rayshift.json" (toString .existingSecret) }}, items: {{ include "rayshift.json" $items }}}
{{- end }}
{{- end }}

{{- define "rayshift.validate.redis" -}}
  {{- $given := .values.gcsFaultTolerance }}
  {{- $tls := $given.tls | default dict }}
  {{- $address := $given.redisAddress | default "" }}
  {{- if $given.enabled }}
    {{- if contains "@" $address }}
      gcsFaultTolerance.redisAddress: it holds a password, which every pod spec would show. Put that in gcsFaultTolerance.existingSecret.
    {{- else if not (regexMatch `^(rediss?://)?([-.\w]+|\[[:0-9a-fA-F]+\]):[0-9]{1,5}$` $address) }}
      gcsFaultTolerance.redisAddress: it is {{ toJson $address }}. Give host:port, or rediss://host:port for TLS.
    {{- end }}
    {{- if values $tls | compact }}
      {{- if not $given.existingSecret }}
        gcsFaultTolerance.tls: it names keys of a Secret. Name that Secret in gcsFaultTolerance.existingSecret.
      {{- end }}
      {{- if not (hasPrefix "rediss://" $address) }}
        gcsFaultTolerance.tls: it has no effect on a plain connection. Start gcsFaultTolerance.redisAddress with rediss://.
      {{- end }}
      {{- if ne (empty $tls.certKey) (empty $tls.keyKey) }}
        gcsFaultTolerance.tls: a client certificate needs both certKey and keyKey. Give both, or neither.
      {{- end }}
    {{- end }}
    {{- range (first (first .groups).pod.spec.containers).env }}
      {{- if has .name (list "RAY_external_storage_namespace" "RAY_REDIS_ADDRESS") }}
        head.env: gcsFaultTolerance sets {{ .name }}, so that no cluster restores another's state. Remove it, here or in common.
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if and .values.serve.excludeHead (not (rest .groups)) }}
    serve.excludeHead: with no worker group, nothing would take requests. Add a group, or turn it off.
  {{- end }}
{{- end }}
