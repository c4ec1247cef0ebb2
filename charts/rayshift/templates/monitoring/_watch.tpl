{{/* The kinds that the watcher follows, as a YAML list. It is empty without watch.enabled. */}}
{{- define "rayshift.watch.kinds" -}}
{{- $values := .values }}
{{- if $values.watch.enabled }}
- {kind: ConfigMap, group: "", resource: configmaps}
- {kind: Secret, group: "", resource: secrets}
- {kind: Service, group: "", resource: services}
- {kind: Deployment, group: apps, resource: deployments}
- {kind: Job, group: batch, resource: jobs}
- {kind: PodDisruptionBudget, group: policy, resource: poddisruptionbudgets}
{{- if $values.autoscaling.enabled }}
- {kind: Role, group: rbac.authorization.k8s.io, resource: roles}
- {kind: RoleBinding, group: rbac.authorization.k8s.io, resource: rolebindings}
{{- end }}
{{- if $values.istio.enabled }}
- {kind: VirtualService, group: networking.istio.io, resource: virtualservices}
- {kind: DestinationRule, group: networking.istio.io, resource: destinationrules}
{{- end }}
{{- if $values.httpRoute.enabled }}
- {kind: HTTPRoute, group: gateway.networking.k8s.io, resource: httproutes}
{{- end }}
{{- if $values.ingress.enabled }}
- {kind: Ingress, group: networking.k8s.io, resource: ingresses}
{{- end }}
{{- end }}
{{- end }}
