name: telephone
