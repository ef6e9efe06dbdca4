{{- if .Values.redis.bundled }}
{{- $redis := .Values.redis }}
{{- $pod := dict "root" . "component" "redis" "values" $redis "user" 999 "protocol" "redis" "port" 6379 }}
apiVersion: apps/v1
kind: StatefulSet
{{ include "toolq.metadata" $pod }}
spec:
  replicas: 1
  serviceName: {{ include "toolq.name" $pod }}
  selector:
    matchLabels:
      {{- include "toolq.selector" $pod | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "toolq.selector" $pod | nindent 8 }}
    spec:
      {{- include "toolq.podSpec" $pod | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: redis
          {{- include "toolq.container" $pod | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{- .Files.Get "files/redis.sh" | nindent 14 }}
            - redis.sh
          args: {{ list "--bind" .Values.listenOn "--port" "6379" "--dir" "/data" "--maxmemory" $redis.maxmemory | toJson }}
          env:
            - name: REDISCLI_AUTH
              {{- include "toolq.fromSecret" (dict "root" . "key" "redis-password") | nindent 14 }}
          volumeMounts:
            - name: data
              mountPath: /data
          # Redis listens while it reads its log back, however long that takes.
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli -h localhost -p 6379 ping | grep -q PONG]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 5
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $redis.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $redis.storage }}
---
{{ include "toolq.service" $pod }}
{{- end }}
