"""What users type and save: values, layers, studies, doses and text files. It knows no protocol or model."""
