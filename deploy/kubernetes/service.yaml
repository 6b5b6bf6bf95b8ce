# Any instance answers for any stream. Point an ingress here, and have Prometheus scrape each pod.
apiVersion: v1
kind: Service
metadata:
  name: flowshift
spec:
  selector: { app.kubernetes.io/name: flowshift }
  ports:
    - { name: http, port: 8484, targetPort: http }
