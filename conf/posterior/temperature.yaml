name: temperature
