name: wandb
project: anerf
entity: null
group: null
mode: null # online or offline; null leaves it to WANDB_MODE
