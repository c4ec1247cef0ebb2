apiVersion: v2
name: rayshift
description: Ray and Ray Serve with no operator and no CRD. An upgrade moves traffic to a new cluster and no request fails.
type: application
version: 0.2.0
appVersion: "2.61.0"
keywords:
  - ray
  - ray-serve
  - blue-green
  - inference
annotations:
  artifacthub.io/license: Apache-2.0
# It is in charts/, so there is nothing to download.
dependencies:
  - {name: rayshift-code, version: 1.0.0}
