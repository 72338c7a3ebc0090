# `npm run package` and `npm run deploy` run osls on a copy of this file in .build/, beside the four bundles and
# derived.json, which infra/stack/derived.ts computes from lastcall.yml.
service: lastcall
configValidationMode: error

custom:
  derived: ${file(derived.json):values}

provider:
  name: aws
  stackName: ${self:custom.derived.stack}
  # osls names an export after the stage, and CloudFormation refuses one that another stack of the region has.
  stage: ${self:custom.derived.stack}
  region: ${self:custom.derived.region}
  deploymentMethod: direct
  runtime: nodejs24.x
  architecture: arm64
  memorySize: ${self:custom.derived.memoryMB}
  logRetentionInDays: ${self:custom.derived.logRetentionDays}
  versionFunctions: false
  vpc: ${self:custom.derived.vpc, null}
  environment:
    LASTCALL_STACK: ${self:custom.derived.stack}
    LASTCALL_QUEUE_URL: !Ref Checks
    LASTCALL_LINK_URL: ${self:custom.derived.linkUrl}
    POWERTOOLS_SERVICE_NAME: ${self:custom.derived.stack}

package:
  individually: true
  excludeDevDependencies: false
  patterns: ['!**']

# Given a role by name or by GetAtt, osls adds a needless DependsOn, of which cfn-lint warns.
functions:
  sweep:
    name: ${self:custom.derived.names.sweep}
    description: Lists every scope and queues its checks
    handler: sweep/index.handler
    package: { patterns: [sweep/**] }
    role: !Sub ${SweepRole.Arn}
    timeout: 600
    # The next sweep makes up for a lost one.
    maximumRetryAttempts: 1
    maximumEventAge: 600
    events:
      - schedule: ${self:custom.derived.schedule}

  check:
    name: ${self:custom.derived.names.check}
    description: Observes a batch of targets, and warns or acts where that is due
    handler: check/index.handler
    package: { patterns: [check/**] }
    role: !Sub ${CheckRole.Arn}
    timeout: ${self:custom.derived.check.timeout}
    # It follows a pending pod with delayed messages to itself, until the pod's window runs out.
    recursiveLoop: Allow
    events:
      - sqs:
          arn: !GetAtt Checks.Arn
          batchSize: ${self:custom.derived.check.batchSize}
          maximumConcurrency: ${self:custom.derived.check.concurrency}
          functionResponseType: ReportBatchItemFailures

  events:
    name: ${self:custom.derived.names.events}
    description: Queues a check for the target that an event names
    handler: events/index.handler
    package: { patterns: [events/**] }
    role: !Sub ${EventsRole.Arn}
    timeout: 60
    # The sweep makes up for a lost event.
    maximumRetryAttempts: 1
    maximumEventAge: 300

  runbook:
    name: ${self:custom.derived.names.runbook}
    description: 'Runbook commands, such as {"command": "status"}'
    handler: runbook/index.handler
    package: { patterns: [runbook/**] }
    role: !Sub ${RunbookRole.Arn}
    timeout: 900
    memorySize: ${self:custom.derived.runbookMemoryMB}
    # An operator's command must not happen hours after it was given.
    maximumRetryAttempts: 0
    maximumEventAge: 60

resources:
  - Description: lastcall, a watchdog for idle and hung machines
    Parameters:
      CreateTable:
        Description: False when the table exists outside the stack
        Type: String
        AllowedValues: ['true', 'false']
        Default: ${self:custom.derived.table.create}
    Conditions:
      OwnsTable: !Equals [!Ref CreateTable, 'true']
    Resources:
      Table:
        Type: AWS::DynamoDB::Table
        Condition: OwnsTable
        DeletionPolicy: Retain
        UpdateReplacePolicy: Retain
        Properties:
          TableName: ${self:custom.derived.table.name}
          BillingMode: ${self:custom.derived.table.BillingMode}
          AttributeDefinitions: ${self:custom.derived.table.AttributeDefinitions}
          KeySchema: ${self:custom.derived.table.KeySchema}
          TimeToLiveSpecification: ${self:custom.derived.table.timeToLive}
          PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      Checks:
        Type: AWS::SQS::Queue
        Properties:
          QueueName: ${self:custom.derived.stack}-checks
          VisibilityTimeout: ${self:custom.derived.check.visibilityTimeout}
          MessageRetentionPeriod: 86400
          SqsManagedSseEnabled: true
          RedrivePolicy:
            deadLetterTargetArn: !GetAtt DeadLetters.Arn
            maxReceiveCount: 3
      DeadLetters:
        Type: AWS::SQS::Queue
        Properties:
          QueueName: ${self:custom.derived.stack}-dead-letters
          MessageRetentionPeriod: 1209600
          SqsManagedSseEnabled: true
    Outputs:
      TableName:
        Value: ${self:custom.derived.table.name}
      QueueUrl:
        Value: !Ref Checks
      DeadLetterQueueUrl:
        Value: !Ref DeadLetters
  # Roles, event rules, alarms and the dashboard.
  - ${file(derived.json):resources}
