apiVersion: v2
name: ebbway
description: The operator of Ebbway, a stream processor for vehicle fleets and industrial sensors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
