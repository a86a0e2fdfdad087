AWSTemplateFormatVersion: "2010-09-09"
Description: A GitHub Actions runner on Trainium that stops when idle. Deploy it with ./up, which adds the files of instance/.

Parameters:
  Repository:
    Type: String
    AllowedPattern: "[A-Za-z0-9_-]+/[A-Za-z0-9._-]+"
    Description: OWNER/NAME on github.com, in GitHub's own spelling.
  TokenSecretArn:
    Type: String
    AllowedPattern: "arn:[a-z-]+:secretsmanager:[A-Za-z0-9:/_+=.@-]+"
    Description: The secret that holds a GitHub token which may register the repository's runners.
  ImageId:
    Type: AWS::EC2::Image::Id
    Description: A Neuron Deep Learning AMI with Ubuntu 26.04, of the SDK release that trnlab pins.
  RootDevice:
    Type: String
    Description: The image's root device.
  DiskGiB:
    Type: Number
    MinValue: 100
  VpcId:
    Type: AWS::EC2::VPC::Id
  SubnetId:
    Type: AWS::EC2::Subnet::Id
    Description: It must reach the internet, and lie in the Capacity Block's zone if there is one.
  InstanceType:
    Type: String
    Default: trn2.3xlarge
    AllowedValues: [trn2.3xlarge, trn2.48xlarge]
  CapacityBlockId:
    Type: String
    Default: ""
    AllowedPattern: "(cr-[0-9a-f]+)?"
    Description: An active Capacity Block, or nothing for On-Demand.
  IdleMinutes:
    Type: Number
    Default: 15
    MinValue: 5
    Description: The instance stops after this long without a job.
  JobLimitMinutes:
    Type: Number
    Default: 360
    MinValue: 10
    Description: A job that outlasts the idle time by this much is ended, even if GitHub has lost sight of it.

Conditions:
  InCapacityBlock: !Not [!Equals [!Ref CapacityBlockId, ""]]

Resources:
  SecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Nothing comes in. The runner fetches its jobs itself.
      VpcId: !Ref VpcId
      SecurityGroupEgress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 0.0.0.0/0, Description: "GitHub, packages, MLflow"}
        - {IpProtocol: tcp, FromPort: 80, ToPort: 80, CidrIp: 0.0.0.0/0, Description: Ubuntu mirrors}

  InstanceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      Policies:
        - PolicyName: read-the-token
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: "secretsmanager:GetSecretValue", Resource: !Ref TokenSecretArn}

  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref InstanceRole]

  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateName: !Ref AWS::StackName
      LaunchTemplateData:
        IamInstanceProfile: {Arn: !GetAtt InstanceProfile.Arn}
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
        InstanceMarketOptions: !If [InCapacityBlock, {MarketType: capacity-block}, !Ref AWS::NoValue]
        CapacityReservationSpecification: !If
          - InCapacityBlock
          - CapacityReservationTarget: {CapacityReservationId: !Ref CapacityBlockId}
          - !Ref AWS::NoValue
        BlockDeviceMappings:
          - DeviceName: !Ref RootDevice
            Ebs: {VolumeSize: !Ref DiskGiB, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
        # Here and not on the instance, so that a change replaces it: cloud-init writes files on first boot only.
        UserData:
          Fn::Base64: !Sub |
            #cloud-config
            write_files:
              - {path: /opt/trnlab-runner/serve.py, encoding: gz+b64, content: "@serve.py@"}
              - {path: /opt/trnlab-runner/prepare.sh, encoding: gz+b64, content: "@prepare.sh@"}
              - {path: /opt/trnlab-runner/admit.sh, permissions: "0755", encoding: gz+b64, content: "@admit.sh@"}
              - {path: /etc/systemd/system/trnlab-runner.service, encoding: gz+b64, content: "@trnlab-runner.service@"}
              - path: /opt/trnlab-runner/settings
                content: |
                  AWS_DEFAULT_REGION=${AWS::Region}
                  TOKEN_SECRET=${TokenSecretArn}
                  RUNNERS_API=https://api.github.com/repos/${Repository}/actions/runners
                  IDLE_MINUTES=${IdleMinutes}
                  JOB_LIMIT_MINUTES=${JobLimitMinutes}
                  NEURON_PACKAGES="@packages@"
                  JOB_USER=runner
                  JOB_HOME=/home/runner
            runcmd:
              - systemctl enable --now --no-block trnlab-runner || poweroff

  Instance:
    Type: AWS::EC2::Instance
    Properties:
      LaunchTemplate: {LaunchTemplateId: !Ref LaunchTemplate, Version: !GetAtt LaunchTemplate.LatestVersionNumber}
      ImageId: !Ref ImageId
      InstanceType: !Ref InstanceType
      InstanceInitiatedShutdownBehavior: stop
      SubnetId: !Ref SubnetId
      SecurityGroupIds: [!GetAtt SecurityGroup.GroupId]
      Tags: [{Key: Name, Value: !Ref AWS::StackName}]

  # For workflows on the repository's own branches. A pull request's token has another subject.
  WakeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRoleWithWebIdentity
            Principal:
              Federated: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com
            Condition:
              StringEquals:
                token.actions.githubusercontent.com:aud: sts.amazonaws.com
              StringLike:
                token.actions.githubusercontent.com:sub:
                  - !Sub repo:${Repository}:ref:refs/heads/*
                  # Newer repositories have a number after each name.
                  - !Join ["", ["repo:", !Join ["@*/", !Split ["/", !Ref Repository]], "@*:ref:refs/heads/*"]]
      Policies:
        - PolicyName: start-the-runner
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ec2:StartInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/${Instance}

# Each is a repository variable: TRN2_ and its name in capitals.
Outputs:
  Region:
    Value: !Ref AWS::Region
  Instance:
    Value: !Ref Instance
  Role:
    Value: !GetAtt WakeRole.Arn
