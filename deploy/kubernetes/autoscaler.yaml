# Needs KEDA, and a Prometheus that scrapes the servers.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: drover-worker
spec:
  scaleTargetRef: { name: drover-worker }
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A new worker must clone and set up again, so an idle one stays a while.
        scaleDown: { stabilizationWindowSeconds: 600 }
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Jobs that wait and jobs that run. Every replica reports the same, hence `max`.
        query: sum(max by (project) (drover_queued_tasks)) + sum(max by (project) (drover_leases))
        # A worker's DROVER_SLOTS.
        threshold: "2"
