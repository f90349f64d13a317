apiVersion: v1
kind: Service
metadata:
  name: silt
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: silt}
  ports:
    - {name: http, port: 9464}
---
# The pods keep no state. Their stable names serve as Kafka instance ids, so that
# a restarted pod gets its own tables back and no other table moves.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: silt
spec:
  serviceName: silt
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: silt}
  template:
    metadata:
      labels: {app.kubernetes.io/name: silt}
    spec:
      enableServiceLinks: false # they would be variables named SILT_...
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: silt
          image: silt
          args: [run]
          env:
            - name: SILT_KAFKA_INSTANCE_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: silt, optional: true} # such as SILT_KAFKA_SASL_PASSWORD
          ports:
            - {name: http, containerPort: 9464}
          readinessProbe:
            exec:
              command: [silt, health]
            timeoutSeconds: 10
          livenessProbe:
            exec:
              command: [silt, health, --live]
            timeoutSeconds: 10
            periodSeconds: 30
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi} # silt derives its memory budget from this
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/silt, readOnly: true}
            - {name: cache, mountPath: /var/cache/silt}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: silt}
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
